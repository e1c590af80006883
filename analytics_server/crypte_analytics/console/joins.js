// What the picker can read: a dataset alone, or joined with another of the same register.

const identifier = (name) => `"${name.replaceAll('"', '""')}"`;

const registerOf = ({ schema: { person } }) =>
  person?.register?.normalize("NFKC").replace(/\s+/g, " ").trim().toLowerCase();

export const joinable = (info, all) =>
  all.filter((each) => each !== info && registerOf(info) && registerOf(each) === registerOf(info));

/** Each has its columns, and the SQL of its join and its people's id. Each of `others` has `columns`. */
export function sourcesOf(info, columns, others) {
  const { person, rows } = info.schema;
  const id = person && rows !== false ? identifier(person.id) : null;
  const joins = others.flatMap((other) => joinsWith(other, info, columns));
  return [{ label: "No other dataset", join: "", id, columns }, ...joins];
}

function joinsWith(other, info, own) {
  const [left, right] = [info.name, other.name].map(identifier);
  const id = `${left}.${identifier(info.schema.person.id)}`;
  const match = { name: other.schema.person.id, values: [], edges: [] };
  match.sql = identifier(match.name);
  const joined = (isOuter) =>
    [...other.columns.filter((each) => !each.is_period), ...(isOuter ? [match] : [])].map((each) => ({
      ...each,
      name: `${other.name}.${each.name}`,
      sql: `${right}.${each.sql}`,
      nullable: each.nullable || isOuter,
    }));
  const qualified = own.map((each) => ({ ...each, sql: `${left}.${each.sql}` }));
  const periods = other.columns.find((each) => each.is_period)?.values ?? [null];
  return periods.flatMap((period) => {
    const name = period ? `${other.name} in ${period.label}` : other.name;
    const on = `${id} = ${right}.${match.sql}${period ? ` AND ${right}."period" = ${period.sql}` : ""}`;
    return [false, true].map((isOuter) => ({
      label: `${name}, ${isOuter ? "keeping rows without a match" : "only rows with a match"}`,
      join: `\n${isOuter ? "LEFT " : ""}JOIN ${right} ON ${on}`,
      id,
      columns: [...qualified, ...joined(isOuter)],
    }));
  });
}
